"""What WhatsApp writes in a sender's name with nothing to tell it from typing but its words.

Android does so for deleted messages, calls and live locations. The wording changes between versions, and these lists
were not taken from the app: `notices` also goes by shape, and by pairs of words.
"""

import re

from fedkeys.corpora.exports.log import CALL, DELETED, LOCATION, MEDIA, SYSTEM

_DELETED = """
this message was deleted | you deleted this message | this message has been deleted | message deleted
nachricht gelöscht | mensaje eliminado | message supprimé | messaggio eliminato | bericht verwijderd
diese nachricht wurde gelöscht | du hast diese nachricht gelöscht
se eliminó este mensaje | eliminaste este mensaje | este mensaje fue eliminado | borraste este mensaje
ce message a été supprimé | vous avez supprimé ce message
questo messaggio è stato eliminato | hai eliminato questo messaggio
mensagem apagada | esta mensagem foi apagada | essa mensagem foi apagada | você apagou esta mensagem
você apagou essa mensagem | apagou esta mensagem | esta mensagem foi eliminada | eliminou esta mensagem
dit bericht is verwijderd | je hebt dit bericht verwijderd | u hebt dit bericht verwijderd
aquest missatge s'ha suprimit | s'ha suprimit aquest missatge | has suprimit aquest missatge
det här meddelandet har raderats | detta meddelande har raderats | du raderade det här meddelandet
denne meldingen ble slettet | du slettet denne meldingen | denne besked blev slettet | du slettede denne besked
tämä viesti poistettiin | tämä viesti on poistettu | poistit tämän viestin
ta wiadomość została usunięta | usunąłeś tę wiadomość | usunięto tę wiadomość | wiadomość usunięta
tato zpráva byla odstraněna | tato zpráva byla smazána | tuto zprávu jste odstranili | táto správa bola odstránená
ezt az üzenetet törölték | ez az üzenet törölve lett | törölted ezt az üzenetet
acest mesaj a fost șters | ai șters acest mesaj | ova je poruka izbrisana | ova poruka je izbrisana
bu mesaj silindi | bu mesajı sildiniz | αυτό το μήνυμα διαγράφηκε | διαγράψατε αυτό το μήνυμα
данное сообщение удалено | это сообщение удалено | это сообщение было удалено | сообщение удалено
вы удалили данное сообщение | вы удалили это сообщение | това съобщение беше изтрито
це повідомлення видалено | це повідомлення було видалено | ви видалили це повідомлення
تم حذف هذه الرسالة | لقد حذفت هذه الرسالة | حذفت هذه الرسالة | این پیام حذف شد | این پیام حذف شده است
شما این پیام را حذف کردید | یہ پیغام حذف کر دیا گیا | הודעה זו נמחקה | ההודעה הזו נמחקה | מחקת את ההודעה הזו
यह मैसेज डिलीट कर दिया गया | यह मैसेज डिलीट कर दिया गया है | यह संदेश हटा दिया गया | यह संदेश हटा दिया गया था
आपने यह मैसेज डिलीट कर दिया | এই মেসেজটি মুছে ফেলা হয়েছে | এই বার্তাটি মুছে ফেলা হয়েছে | இந்த மெசேஜ் நீக்கப்பட்டது
pesan ini telah dihapus | pesan ini dihapus | anda menghapus pesan ini | anda telah menghapus pesan ini
mesej ini telah dipadam | tin nhắn này đã bị xóa | bạn đã xóa tin nhắn này | ข้อความนี้ถูกลบแล้ว | คุณลบข้อความนี้
このメッセージは削除されました | このメッセージを削除しました | メッセージを削除しました
삭제된 메시지입니다 | 이 메시지는 삭제되었습니다 | 이 메시지를 삭제했습니다
此消息已删除 | 此消息已被删除 | 这条消息已被删除 | 你删除了这条消息
您已删除此消息 | 此訊息已刪除 | 此訊息已被刪除 | 你已刪除此訊息
"""
_CALLS = """
missed voice call | missed video call | missed group voice call | missed group video call | missed group call
verpasster sprachanruf | verpasster videoanruf | verpasster gruppen-sprachanruf | verpasster gruppen-videoanruf
llamada perdida | llamada de voz perdida | videollamada perdida | appel vocal manqué | appel vidéo manqué
chiamata vocale persa | videochiamata persa | chamada de voz perdida | chamada de vídeo perdida
ligação de voz perdida | ligação de vídeo perdida | chamada de voz não atendida | videochamada não atendida
gemiste spraakoproep | gemiste video-oproep | gemist spraakgesprek | gemist videogesprek
missat röstsamtal | missat videosamtal | tapt taleanrop | tapt videoanrop | ubesvaret taleopkald | ubesvaret videoopkald
vastaamaton äänipuhelu | vastaamaton videopuhelu | nieodebrane połączenie głosowe | nieodebrane połączenie wideo
zmeškaný hlasový hovor | zmeškaný videohovor | nem fogadott hanghívás | nem fogadott videohívás
apel vocal nepreluat | apel video nepreluat | cevapsız sesli arama | cevapsız görüntülü arama
αναπάντητη φωνητική κλήση | αναπάντητη βιντεοκλήση | пропущенный аудиозвонок | пропущенный видеозвонок
пропущений аудіодзвінок | пропущений відеодзвінок | مكالمة صوتية فائتة | مكالمة فيديو فائتة | مكالمة صوتية لم يرد عليها
تماس صوتی بی‌پاسخ | تماس تصویری بی‌پاسخ | שיחה קולית שלא נענתה | שיחת וידאו שלא נענתה | मिस्ड वॉइस कॉल | मिस्ड वीडियो कॉल
panggilan suara tak terjawab | panggilan video tak terjawab | cuộc gọi thoại nhỡ | cuộc gọi video nhỡ
不在着信 | 音声通話の不在着信 | ビデオ通話の不在着信 | 부재중 음성 통화 | 부재중 영상 통화
未接语音通话 | 未接视频通话 | 未接語音通話 | 未接視訊通話 | 未接視像通話
"""
_LOCATIONS = """
live location shared | live-standort wird geteilt | live-standort geteilt | ubicación en tiempo real compartida
localisation en direct partagée | position en direct partagée | posizione in tempo reale condivisa
localização em tempo real compartilhada | localização atual compartilhada | live locatie gedeeld
canlı konum paylaşıldı | mevcut konum paylaşıldı | lokasi terkini dibagikan
"""
_WAITING = """
waiting for this message | waiting for this message. this may take a while | warte auf diese nachricht
esperando este mensaje | esperando el mensaje | en attente de ce message | in attesa del messaggio
aguardando mensagem | aguardando esta mensagem | wachten op dit bericht | bu mesaj bekleniyor | ожидание сообщения
"""
# An iPhone marks these, but some editors drop the marks.
_OMITTED = {
    "image video audio sticker gif document contact_card video_note": "omitted",
    "bild video audio sticker gif dokument kontaktkarte": "weggelassen",
    "audio video sticker gif documento áudio vídeo": "omitido",
    "imagen imagem figurinha": "omitida",
    "imagem": "ocultada",
    "áudio": "ocultado",
    "image vidéo": "absente",
    "audio sticker document": "omis",
    "immagine": "omessa",
    "audio video sticker": "omesso",
    "afbeelding video audio sticker gif": "weggelaten",
    "görüntü video ses çıkartma gif belge": "dahil edilmedi",
}


def folded(text: str) -> str:
    """Drop the case, the spacing and the final stop, which vary between versions."""
    return " ".join(text.casefold().replace("’", "'").replace("ş", "ș").split()).rstrip(".。।۔")


_LISTS = {DELETED: _DELETED, CALL: _CALLS, LOCATION: _LOCATIONS, SYSTEM: _WAITING}
PHRASES = {folded(phrase): reason for reason, text in _LISTS.items() for phrase in re.split(r"[|\n]", text.strip())} | {
    folded(f"{thing.replace('_', ' ')} {word}"): MEDIA for things, word in _OMITTED.items() for thing in things.split()
}

MESSAGE_WORD = re.compile(
    "nachricht|mensaje|message|messaggio|mensagem|missatge|bericht|boodskap|meddeland|melding|besked|viesti|sõnum|žinut|"
    "ziņ|wiadomo|zpráv|správ|üzenet|mesaj|mesazh|poruk|sporočil|μήνυμα|сообщени|повідомлен|съобщени|порук|رسالة|پیام|"
    "پیغام|میسج|הודעה|मैसेज|मेसेज|संदेश|মেসেজ|বার্তা|pesan|mesej|mensahe|ujumbe|tin nhắn|ข้อความ|メッセージ|메시지|消息|信息|訊息"
)
DELETED_WORD = re.compile(
    "gelöscht|elimin|supprimé|apag|suprimi|verwijderd|geskrap|rader|slette|poist|kustut|ištrin|dzēs|usun|odstran|smaz|"
    "vymaz|töröl|șters|silin|sildi|fshi|izbris|obris|διαγρ|удал|видал|изтри|избрис|حذف|מחק|डिलीट|हटा|हटव|মুছে|hapus|"
    "padam|na-delete|bura|futwa|xóa|xoá|ลบ|削除|삭제|删除|刪除"
)
ADMIN_WORD = re.compile("admin|beheerder|yönetici|админ|адмін")
ENGLISH = re.compile(r"(?:^| - |: \u200e?)Messages and calls are|: <Media omitted>")
KNOWN_IN_BRACKETS = re.compile(
    r"<(?:[\w ]{1,40} omitted|[a-z_ ]{1,30} message|attached|(?=[^<>\n]{0,50}>)[^<>]*(?:"
    r"\b(?:multi)?m[eéí]{1,2}d[iy](?:a|as|á|en|er|efil)\b|медиа|медіа|メディア|媒体|媒體|미디어|मीडिया|الوسائط|מדיה|"
    r"message was edited|bearbeitet|se editó|été modifié|modificato|editada|bewerkt|düzenlendi|diedit|изменено"
    r")[^<>]*)>",
    re.IGNORECASE,
)
ATTACHED = {
    *("file attached", "datei angehängt", "archivo adjunto", "fichier joint", "file allegato", "arquivo anexado"),
    *("ficheiro anexado", "bestand bijgevoegd", "dosya ekli", "файл добавлен", "file terlampir", "الملف مرفق"),
}
ENCRYPTION = re.compile(
    r"(?:messages (?:and calls|to this (?:chat|group)) .{0,40}end-to-end|nachrichten und anrufe sind ende-zu-ende|"
    r"los mensajes y las llamadas están cifrad|les messages et les appels sont chiffr|i messaggi e le chiamate sono|"
    r"as mensagens e (?:as )?(?:chamadas|ligações) são|berichten en (?:oproepen|gesprekken) (?:zijn|worden) end-to-end|"
    r"mesajlar ve aramalar uçtan uca|сообщения и звонки защищены)"
)
FORWARDED = {
    *("forwarded", "forwarded many times", "weitergeleitet", "reenviado", "transféré", "inoltrato", "encaminhada"),
    *("reencaminhada", "doorgestuurd", "iletildi", "i̇letildi", "переслано", "пересланное сообщение", "diteruskan"),
}
YOU = ("You", "Du", "Tú", "Vous", "Tu", "Você", "Jij", "Siz", "Вы", "أنت")
GROUP_WORD = re.compile(r"(?i)group|grupp|grup|groep|групп|communit")
# An iPhone writes a member's comings and goings under that member's name. These are for exports that lost their marks.
JOINED_OR_LEFT = re.compile(
    r"(?:left|joined|was (?:added|removed)|requested to join|is a contact|salió|se unió|saiu|entrou)\.?$"
    r"|(?:joined (?:using|from|via)|changed (?:their phone number|to \+)|(?:added|removed) you\.?$)"
)
ADDED = r"(?:added|removed|añadió a|eliminó a|a ajouté|a retiré|ha aggiunto|ha rimosso|adicionou|removeu|hat|heeft)"
SETTING = re.compile(
    r"Your security code with .+ changed.*|Disappearing messages were turned o.*|You['’]re (?:now|no longer) an admin"
    r"|(?:You|[^a-z\s].{0,40}?) (?:pinned a message|(?:un)?blocked this (?:contact|person|business).*"
    r"|turned o(?:n|ff) disappearing messages.*|(?:changed|deleted|reset) this group['’]s .+"
    r"|created (?:this group|group “.+)"
    r"|changed the (?:group (?:name|description)|subject)(?: (?:to|from) [“\"].+)?|joined using this group['’]s .+)\.?"
)
GROUP_EVENT = re.compile(
    r" (?:changed (?:the|this) (?:subject|group)|created (?:the )?(?:group|community)|added (?:you|this group) to"
    r"|were turned|(?:added|removed) [A-Z~+]"
    r"|hat (?:den betreff|die gruppe|den gruppennamen)|cambió el (?:asunto|nombre)|creó el grupo|a créé le groupe"
    r"|a (?:modifié|changé|remplacé) le (?:sujet|nom)|ha (?:cambiato|modificato|creato) |(?:alterou|mudou|criou) o "
    r"|heeft (?:het onderwerp|de groep)|изменил\S* (?:тему|название)|создал\S* группу)"
)
EVENT = re.compile(r"(?:EVENT|EVENTO|ÉVÉNEMENT|VERANSTALTUNG|EVENEMENT|ETKİNLİK|МЕРОПРИЯТИЕ)\s?: .*\n.+:")
